# The other probes wait for the startup probe.
apiVersion: v1
kind: Pod
metadata:
  name: probe-startup-first
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      sleep 2.5
      echo "before: $(ls /tmp)"
      httpd -p 8080
      until [ -e /tmp/live -a -e /tmp/ready ]; do sleep 0.1; done
      echo both ran
    startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 30}
    livenessProbe: {exec: {command: [touch, /tmp/live]}, periodSeconds: 1}
    readinessProbe: {exec: {command: [touch, /tmp/ready]}, periodSeconds: 1}
