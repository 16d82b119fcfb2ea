# Needs KEDA 2.17 or later. The bridges say how many workers there is work for, whatever their build IDs.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: reprise-worker
spec:
  scaleTargetRef:
    name: reprise-worker
  minReplicaCount: 0
  # Each process may open 16 connections to Postgres.
  maxReplicaCount: 4
  pollingInterval: 5
  # All workers stop once none has had anything to do for this many seconds.
  cooldownPeriod: 300
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Kubernetes does not know which workers are busy, so it is not left to pick some of them.
        scaleDown: {selectPolicy: Disabled}
  # While no bridge answers.
  fallback:
    failureThreshold: 3
    replicas: 1
  triggers:
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: http://reprise.reprise.svc.cluster.local:8080/metrics
        format: prometheus
        valueLocation: reprise_workers_wanted
        targetValue: "1"
