# A sidecar's preStop also runs when the main containers end by themselves.
apiVersion: v1
kind: Pod
metadata:
  name: sidecar-pre-stop
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: sidecar
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sh, -c, 'trap "cat /tmp/hook; exit 0" TERM; touch /v/up; sleep 600 & wait']
    lifecycle:
      preStop:
        exec: {command: [sh, -c, 'echo preStop ran >/tmp/hook']}
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'until [ -e /v/up ]; do sleep 0.1; done; exit 3']
    volumeMounts: [{name: v, mountPath: /v}]
