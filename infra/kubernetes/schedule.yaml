# Hourly re-scoring on the cluster of cluster.yaml. KubeRay's RayCronJob is off by default and cannot forbid
# overlap, so this is a plain CronJob. `ray job submit` waits for the job, and so holds the next one back.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: raypad-rescore
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 1800
  jobTemplate:
    spec:
      # A failed gate is a result. The next tick is the retry.
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: submit
              image: raypad
              # While no worker is up, nothing tells raypad that the cluster can add GPUs.
              command: [ray, job, submit, --, python, -m, raypad.rescore, --config, /configs/rescore.yaml, --device, cuda]
              env:
                - {name: RAY_API_SERVER_ADDRESS, value: "http://raypad-head-svc:8265"}
                - {name: RAY_AUTH_MODE, value: token}
                - name: RAY_AUTH_TOKEN
                  valueFrom: {secretKeyRef: {name: raypad-token, key: auth_token}}
              resources:
                requests: {cpu: 100m, memory: 512Mi}
