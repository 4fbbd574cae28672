# A standing cluster whose GPU workers come and go with the work. It needs two Secrets and a ConfigMap:
#
#   kubectl create secret generic raypad-token --from-literal=auth_token=$(openssl rand -hex 32)
#   kubectl create secret generic raypad-credentials --from-env-file=credentials.env   # AWS_*, MLFLOW_*, RAYPAD_WEBHOOK
#   kubectl create configmap raypad-configs --from-file=configs/
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: raypad
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token, secretName: raypad-token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    # Drivers run here. With no CPUs to offer, the head gets no actors.
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        containers:
          - name: head
            image: raypad  # infra/Dockerfile, in your registry
            envFrom: [{secretRef: {name: raypad-credentials}}]
            resources:
              requests: {cpu: 2, memory: 8Gi}
              limits: {cpu: 2, memory: 8Gi}
            volumeMounts: [{name: configs, mountPath: /configs, readOnly: true}]
        volumes: [{name: configs, configMap: {name: raypad-configs}}]
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers:
            - name: worker
              image: raypad
              envFrom: [{secretRef: {name: raypad-credentials}}]
              resources:
                requests: {cpu: 16, memory: 64Gi, nvidia.com/gpu: 1}
                limits: {cpu: 16, memory: 64Gi, nvidia.com/gpu: 1}
