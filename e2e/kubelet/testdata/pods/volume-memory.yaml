# An emptyDir in memory is a tmpfs, which sizeLimit bounds.
apiVersion: v1
kind: Pod
metadata:
  name: volume-memory
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      stat -f -c %T /v
      stat -c %a /v
      head -c 2000000 /dev/zero >/v/big 2>/dev/null || echo full
      wc -c </v/big
    volumeMounts: [{name: v, mountPath: /v}]
