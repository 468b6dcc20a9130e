# runAsGroup alone keeps the image's user.
apiVersion: v1
kind: Pod
metadata:
  name: security-group-only
spec:
  restartPolicy: Never
  containers:
  - name: root
    image: localhost/busybox:1
    securityContext: {runAsGroup: 4321}
    command: [id]
  - name: named
    image: localhost/configured:1
    securityContext: {runAsGroup: 4321}
    command: [id]
