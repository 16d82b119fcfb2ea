apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: reprise

resources:
  - migrate.yaml
  - bridge.yaml
  - worker.yaml
  # Without KEDA, leave this out and give the workers a number of replicas.
  - scaler.yaml

# No image is published: build the Dockerfile's "reprise" target and push it.
images:
  - name: reprise
    newName: registry.example.com/reprise
    newTag: dev

# A change to either of these restarts the pods.
configMapGenerator:
  - name: reprise-config
    files:
      - reprise.yaml
  - name: reprise-env
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal.svc.cluster.local:7233
      - TEMPORAL_NAMESPACE=default
      - REPRISE_TASK_QUEUE=reprise
      - ROCKETMQ_NAMESRV=namesrv.rocketmq.svc.cluster.local:9876
      - REPRISE_CONFIG=/etc/reprise/reprise.yaml
