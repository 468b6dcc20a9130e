# No probe runs before initialDelaySeconds.
apiVersion: v1
kind: Pod
metadata:
  name: probe-initial-delay
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'sleep 2; ls /tmp; echo left alone']
    livenessProbe: {exec: {command: ['false']}, initialDelaySeconds: 60, periodSeconds: 1, failureThreshold: 1}
    readinessProbe: {exec: {command: [touch, /tmp/probed]}, initialDelaySeconds: 60, periodSeconds: 1}
