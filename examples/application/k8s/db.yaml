apiVersion: v1
kind: Service
metadata: {name: db, namespace: notes}
spec:
  clusterIP: None
  selector: {app: db}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: notes}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers:
        - name: postgres
          image: postgres:17
          env:
            - {name: POSTGRES_USER, value: notes}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
          lifecycle:
            # The image sets the password only in a new database. This makes a changed Secret count.
            postStart:
              exec:
                command:
                  - sh
                  - -c
                  - |
                    until pg_isready -q -h 127.0.0.1; do sleep 0.2; done
                    echo "ALTER USER notes PASSWORD :'new'" | psql -q -U notes -v new="$POSTGRES_PASSWORD"
          readinessProbe:
            exec: {command: [pg_isready, -q, -h, 127.0.0.1, -U, notes]}
            periodSeconds: 1
            timeoutSeconds: 10
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
