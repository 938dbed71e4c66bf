from tuner.audit.options import AuditSettings
from tuner.audit.plan import prepare_audit
from tuner.settings import resolve


def plan_for(**flags):
    return prepare_audit(resolve(AuditSettings, {}, {"data": "demo:3000", **flags}))
