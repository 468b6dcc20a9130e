# Under OnFailure a failed init container runs again, and those before it do not.
apiVersion: v1
kind: Pod
metadata:
  name: init-retried
spec:
  restartPolicy: OnFailure
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: once
    image: localhost/busybox:1
    command: [echo, once]
  - name: flaky
    image: localhost/busybox:1
    command: [sh, -c, '[ -e /v/tried ] || { touch /v/tried; echo failing; exit 9; }; echo passing']
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [echo, main]
