version: 1
subject: {roles: [support], user: user7}
cases:
  - name: a small refund needs nobody
    tool: refund
    args: {order: "1042", amount: 100}
    attrs: {owner: user7}
    want: allow
    rule: small-refunds

  - name: unless a ticket chose the order
    tool: refund
    args: {order: "2077", amount: 100}
    attrs: {owner: user7}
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
