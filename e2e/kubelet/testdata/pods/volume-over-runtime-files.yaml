# Volumes may replace /dev/shm and /etc/hosts, and give a read-only root a /tmp.
apiVersion: v1
kind: Pod
metadata:
  name: volume-over-runtime-files
spec:
  restartPolicy: Never
  volumes:
  - {name: shm, emptyDir: {medium: Memory, sizeLimit: 128Mi}}
  - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
  - {name: hosts, hostPath: {path: /var/opt/host/file}}
  containers:
  - name: main
    image: localhost/busybox:1
    securityContext: {readOnlyRootFilesystem: true, runAsUser: 1000}
    command: [sh, -c, 'df -k /dev/shm | awk "END { print \$2 }"; touch /tmp/a /dev/shm/a; cat /etc/hosts']
    volumeMounts:
    - {name: shm, mountPath: /dev/shm}
    - {name: tmp, mountPath: /tmp}
    - {name: hosts, mountPath: /etc/hosts, readOnly: true}
