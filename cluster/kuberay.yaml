# A search as a KubeRay job: a CPU head, and GPU pods that come and go with the search.
# Fill in the image, the volume claim and the command. See docs/guide/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tuner
spec:
  # On the volume, so that the run folder and mlflow.db outlive the cluster.
  entrypoint: sh -c 'cd /data && exec tuner search --data ratings.csv --time 1h --out runs/first'
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # no trials here: its cores are for the driver
      template:
        spec:
          containers:
            - name: head
              image: &image YOUR_IMAGE  # built from cluster/Dockerfile
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: YOUR_CLAIM}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
