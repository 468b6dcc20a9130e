# A file that may be executed, but is not a program.
apiVersion: v1
kind: Pod
metadata:
  name: start-bad-format
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: install
    image: localhost/busybox:1
    command: [sh, -c, 'echo text >/v/tool; chmod +x /v/tool']
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [/v/tool]
    volumeMounts: [{name: v, mountPath: /v}]
