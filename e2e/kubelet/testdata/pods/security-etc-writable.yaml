# Root may change the files that the runtime puts in /etc.
apiVersion: v1
kind: Pod
metadata:
  name: security-etc-writable
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'for f in hosts hostname resolv.conf; do echo "# mine" >>/etc/$f; tail -n 1 /etc/$f; done']
