# The reason stays in the last state after a restart.
apiVersion: v1
kind: Pod
metadata:
  name: oom-restarted
spec:
  restartPolicy: OnFailure
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: main
    image: localhost/busybox:1
    resources: {limits: {memory: 32Mi}}
    command: [sh, -c, '[ ! -e /v/mark ] || exit 0; touch /v/mark; sleep 1; exec dd if=/dev/zero of=/dev/null bs=128M count=1']
    volumeMounts: [{name: v, mountPath: /v}]
