# Under OnFailure, a container that a probe stops restarts even if it exits with 0.
apiVersion: v1
kind: Pod
metadata:
  name: probe-kill-clean-exit-restarts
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
      trap 'exit 0' TERM
      touch /v/mark /tmp/sick
      sleep 600 & wait
    livenessProbe: {exec: {command: [test, '!', -e, /tmp/sick]}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 10}
    volumeMounts: [{name: v, mountPath: /v}]
