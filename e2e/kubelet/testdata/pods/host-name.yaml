# spec.hostname names the pod for all its containers.
apiVersion: v1
kind: Pod
metadata:
  name: host-name
spec:
  restartPolicy: Never
  hostname: till
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'hostname; echo $HOSTNAME; cat /etc/hostname; grep -cw till /etc/hosts']
