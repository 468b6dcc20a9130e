# A missing working directory is made.
apiVersion: v1
kind: Pod
metadata:
  name: working-dir-created
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    workingDir: /not/there
    securityContext: {runAsUser: 1000}
    command: [sh, -c, 'pwd; stat -c "%a %u:%g" .']
