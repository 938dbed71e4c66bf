# The image of cluster/kuberay.yaml. From the checkout: docker build -f cluster/Dockerfile -t NAME .
# Not the slim image: Triton needs a C compiler, and KubeRay's probes need wget.
FROM python:3.14.8
COPY pyproject.toml constraints.txt README.md /opt/tuner/
COPY tuner /opt/tuner/tuner
COPY models/tuner_models /opt/tuner/models/tuner_models
COPY metrics/tuner_metrics /opt/tuner/metrics/tuner_metrics
RUN pip install --no-cache-dir --constraint /opt/tuner/constraints.txt '/opt/tuner[cluster]'
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
