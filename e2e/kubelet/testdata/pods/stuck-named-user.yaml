# runAsNonRoot refuses an image whose user is a name.
apiVersion: v1
kind: Pod
metadata:
  name: stuck-named-user
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/configured:1
    securityContext: {runAsNonRoot: true}
