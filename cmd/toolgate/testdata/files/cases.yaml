version: 1
subject: {roles: [support], user: alice}
cases:
  - name: a small refund needs nobody
    tool: refund
    args: {order: "1042", amount: 100}
    attrs: {owner: alice}
    want: allow
    rule: small-refunds

  - name: unless a ticket chose the order
    tool: refund
    args: {order: "2077", amount: 100}
    attrs: {owner: alice}
    untrusted: true
    trusted_text: Please refund order 1042
    want: require_approval

  - name: a large one needs two people
    tool: refund
    args: {order: "1042", amount: 1000.01}
    want: require_approval
    votes: 2

  - name: trainees send no mail
    subject: {roles: [trainee]}
    tool: send_email
    args: {to: bob@example.com}
    want: deny
    rule: not-granted
