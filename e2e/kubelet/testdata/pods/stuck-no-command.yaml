# Neither the pod nor the image has a command.
apiVersion: v1
kind: Pod
metadata:
  name: stuck-no-command
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/bare:1
