# A container's environment, with and without the image's. env-services has the rest.
apiVersion: v1
kind: Pod
metadata:
  name: env-defaults
spec:
  restartPolicy: Never
  containers:
  - name: plain
    image: localhost/busybox:1
    command: [sh, -c, 'tr "\0" "\n" </proc/1/environ | grep -v ^KUBERNETES_ | sort']
  - name: bare
    image: localhost/bare:1
    command: [sh, -c, 'tr "\0" "\n" </proc/1/environ | grep -v ^KUBERNETES_ | sort']
  - name: overridden
    image: localhost/configured:1
    env: [{name: COLOUR, value: red}, {name: HOME, value: /tmp}, {name: HOSTNAME, value: mine}]
    command: [sh, -c, 'tr "\0" "\n" </proc/1/environ | grep -v ^KUBERNETES_ | sort']
