apiVersion: v1
kind: ConfigMap
metadata: {name: proxy, namespace: notes}
data:
  nginx.conf: |
    events {}
    http {
      access_log off;
      upstream web {
        server web:8000;
        keepalive 16;
      }
      server {
        listen 80;
        location = /healthz { return 200; }
        location / {
          proxy_pass http://web;
          proxy_http_version 1.1;
          proxy_set_header Connection "";
        }
      }
    }
---
apiVersion: v1
kind: Service
metadata: {name: proxy, namespace: notes}
spec:
  type: LoadBalancer
  selector: {app: proxy}
  ports: [{port: 8080, targetPort: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: proxy, namespace: notes}
spec:
  selector: {matchLabels: {app: proxy}}
  template:
    metadata: {labels: {app: proxy}}
    spec:
      containers:
        - name: nginx
          image: nginx:1.28
          readinessProbe:
            httpGet: {path: /healthz, port: 80}
            periodSeconds: 1
            timeoutSeconds: 10
          volumeMounts: [{name: config, mountPath: /etc/nginx/nginx.conf, subPath: nginx.conf}]
      volumes: [{name: config, configMap: {name: proxy}}]
