# The files that a container gets in /etc.
apiVersion: v1
kind: Pod
metadata:
  name: host-etc-files
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
    command:
    - sh
    - -c
    - |
      cd /etc
      stat -c '%n %a %u:%g %F' *
      sed "\$ s,$POD_IP,POD_IP," hosts
      cat hostname resolv.conf
