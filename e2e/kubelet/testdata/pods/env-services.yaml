# The variables that describe the cluster's services.
apiVersion: v1
kind: Pod
metadata:
  name: env-services
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'env | grep ^KUBERNETES_ | cut -d = -f 1 | sort']
