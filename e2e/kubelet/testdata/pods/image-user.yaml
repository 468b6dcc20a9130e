# The image's user and directory hold unless the pod sets its own.
apiVersion: v1
kind: Pod
metadata:
  name: image-user
spec:
  restartPolicy: Never
  containers:
  - name: named
    image: localhost/configured:1
    command: [sh, -c, 'id; pwd; echo $HOME']
  - name: numeric
    image: localhost/numeric-user:1
    securityContext: {runAsNonRoot: true}
    command: [sh, -c, 'id -u; pwd; echo $HOME']
  - name: overridden
    image: localhost/configured:1
    workingDir: /tmp
    securityContext: {runAsUser: 0}
    command: [sh, -c, 'id; pwd; echo $HOME']
