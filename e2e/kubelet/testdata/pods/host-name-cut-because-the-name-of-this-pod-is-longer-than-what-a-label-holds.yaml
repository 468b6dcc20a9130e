# A host name is cut to 63 characters, and then loses a final hyphen.
apiVersion: v1
kind: Pod
metadata:
  name: host-name-cut-because-the-name-of-this-pod-is-longer-than-what-a-label-holds
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [hostname]
