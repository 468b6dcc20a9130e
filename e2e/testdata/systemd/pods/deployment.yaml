# It stops as shop.yaml does.
apiVersion: apps/v1
kind: Deployment
metadata: {name: off-deployment}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      volumes: [{name: v, hostPath: {path: /tmp/v}}]
      initContainers:
      - name: db
        image: shop
        restartPolicy: Always
        volumeMounts: [{name: v, mountPath: /v}]
        command: [sh, /v/app.sh, db]
      containers:
      - name: client
        image: shop
        volumeMounts: [{name: v, mountPath: /v}]
        command: [sh, /v/app.sh, client]
