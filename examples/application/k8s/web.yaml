apiVersion: v1
kind: Service
metadata: {name: web, namespace: notes}
spec:
  selector: {app: web}
  ports: [{port: 8000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: notes}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: localhost/notes:1
          env:
            - {name: PGHOST, value: db}
            - {name: PGUSER, value: notes}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
            - {name: REDIS_ADDRESS, value: "cache:6379"}
          readinessProbe:
            httpGet: {path: /ready, port: 8000}
            periodSeconds: 1
            timeoutSeconds: 10
