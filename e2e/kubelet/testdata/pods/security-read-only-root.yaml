# With a read-only root, volumes, /dev/shm and the termination message can still be written.
apiVersion: v1
kind: Pod
metadata:
  name: security-read-only-root
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: main
    image: localhost/busybox:1
    securityContext: {readOnlyRootFilesystem: true}
    command: [sh, -c, 'for f in /tmp/a /etc/resolv.conf /v/a /dev/shm/a /dev/termination-log; do echo $f | tee -a $f >/dev/null; done']
    volumeMounts: [{name: v, mountPath: /v}]
