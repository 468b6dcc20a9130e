# The termination message's file may lie in a volume, or under a directory that is missing.
apiVersion: v1
kind: Pod
metadata:
  name: message-in-volume
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: in-volume
    image: localhost/busybox:1
    terminationMessagePath: /v/why
    command: [sh, -c, 'printf "from a volume" >/v/why']
    volumeMounts: [{name: v, mountPath: /v}]
  - name: new-directory
    image: localhost/busybox:1
    terminationMessagePath: /var/log/app/why
    command: [sh, -c, 'printf "from a new directory" >/var/log/app/why']
