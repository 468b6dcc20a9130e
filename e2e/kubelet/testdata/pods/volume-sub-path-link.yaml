# subPath follows a link that stays inside the volume.
apiVersion: v1
kind: Pod
metadata:
  name: volume-sub-path-link
spec:
  restartPolicy: Never
  volumes: [{name: v, hostPath: {path: /var/opt/host}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [cat, /v/deep]
    volumeMounts: [{name: v, mountPath: /v, subPath: link/sub}]
