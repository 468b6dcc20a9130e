# A mount inside another works in either order, and a mount hides the image's files.
apiVersion: v1
kind: Pod
metadata:
  name: volume-nested
spec:
  restartPolicy: Never
  volumes: [{name: outer, emptyDir: {}}, {name: inner, hostPath: {path: /var/opt/host/dir/sub}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'find /home | sort']
    volumeMounts: [{name: inner, mountPath: /home/inner}, {name: outer, mountPath: /home}]
