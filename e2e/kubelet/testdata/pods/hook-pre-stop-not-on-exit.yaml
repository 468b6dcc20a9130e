# preStop does not run for a container that exits by itself.
apiVersion: v1
kind: Pod
metadata:
  name: hook-pre-stop-not-on-exit
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: leaves
    image: localhost/busybox:1
    command: [touch, /v/left]
    lifecycle:
      preStop:
        exec: {command: [touch, /v/pre-stop]}
    volumeMounts: [{name: v, mountPath: /v}]
  - name: watches
    image: localhost/busybox:1
    command: [sh, -c, 'until [ -e /v/left ]; do sleep 0.1; done; sleep 2; ls /v']
    volumeMounts: [{name: v, mountPath: /v}]
