apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: backups, namespace: notes}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup, namespace: notes}
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: dump
              image: postgres:17
              command: [sh, -c, 'pg_dump -f /backups/partial && mv /backups/partial "/backups/$(date +%F).sql"']
              env:
                - {name: PGHOST, value: db-0.db}
                - {name: PGUSER, value: notes}
                - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
              volumeMounts: [{name: backups, mountPath: /backups}]
          volumes: [{name: backups, persistentVolumeClaim: {claimName: backups}}]
