version: 1

grants:
  support: [get_*, refund, send_email]
  trainee: [get_order]

rules:
  - name: small-refunds
    tools: [refund]
    when: args.amount <= 100 && attrs.owner == subject.user
    decision: allow

  - name: large-refunds
    tools: [refund]
    when: args.amount > 1000
    decision: require_approval
    stages:
      - roles: [finance]
        count: 2
    ttl: 4h

  - name: no-trainee-refunds
    tools: [refund]
    roles: [trainee]
    decision: deny

  - name: mail-stays-inside
    tools: [send_email]
    when: '!args.to.endsWith("@example.com")'
    decision: deny

quotas:
  - name: daily-refunds
    tools: [refund]
    sum: args.amount
    max: 2500
    window: 1d
    per: [user]
