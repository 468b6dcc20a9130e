# An HTTP status of 404 fails a probe, and under OnFailure the container then restarts.
apiVersion: v1
kind: Pod
metadata:
  name: probe-liveness-http
spec:
  restartPolicy: OnFailure
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      if [ -e /v/mark ]; then echo second run; exit 0; fi
      touch /v/mark /tmp/health
      trap 'ls /tmp; exit 3' TERM
      httpd -p 8080 -h /tmp
      sleep 3
      mv /tmp/health /tmp/gone
      sleep 600 & wait
    ports: [{name: web, containerPort: 8080}]
    livenessProbe: {httpGet: {port: web, path: /health}, initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 2}
    volumeMounts: [{name: v, mountPath: /v}]
