# A container's own policy beats the pod's.
apiVersion: v1
kind: Pod
metadata:
  name: restart-per-container
spec:
  restartPolicy: OnFailure
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: never
    image: localhost/busybox:1
    restartPolicy: Never
    command: [sh, -c, 'echo once; exit 3']
  - name: inherits
    image: localhost/busybox:1
    command: [sh, -c, '[ -e /v/mark ] || { touch /v/mark; exit 4; }']
    volumeMounts: [{name: v, mountPath: /v}]
