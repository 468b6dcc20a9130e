# The group of a container whose image asks for user 1000 and group 3000.
apiVersion: v1
kind: Pod
metadata:
  name: image-user-group
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/numeric-user:1
    command: [id, -g]
