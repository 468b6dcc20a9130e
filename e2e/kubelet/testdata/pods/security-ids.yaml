# A container's ids beat the pod's. A user that the image lacks has group 0.
apiVersion: v1
kind: Pod
metadata:
  name: security-ids
spec:
  restartPolicy: Never
  securityContext: {runAsUser: 1234}
  containers:
  - name: inherited
    image: localhost/busybox:1
    command: [sh, -c, 'id; echo $HOME']
  - name: known
    image: localhost/busybox:1
    securityContext: {runAsUser: 1000}
    command: [sh, -c, 'id; echo $HOME']
  - name: with-group
    image: localhost/busybox:1
    securityContext: {runAsUser: 1000, runAsGroup: 4321}
    command: [sh, -c, 'id; echo $HOME']
  - name: root
    image: localhost/busybox:1
    securityContext: {runAsUser: 0}
    command: [sh, -c, 'id; echo $HOME']
