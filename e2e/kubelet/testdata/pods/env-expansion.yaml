# Each value sees only the entries before it; args see them all.
apiVersion: v1
kind: Pod
metadata:
  name: env-expansion
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    env:
    - {name: A, value: a}
    - {name: B, value: $(A)-$(C)}
    - {name: C, value: $$(A)}
    - {name: A, value: $(A)$(A)}
    - {name: EMPTY}
    command: [printf, '%s\n']
    args: [$(A), $(B), $(C), '[$(EMPTY)]', $(UNSET), $(PATH), $(HOSTNAME), $$(A), $$$(A), $$, $A, '${A}', $(A, $(), $($(A)), a$]
