# Every key and function of format 1. Later releases must load this file as
# it is, and decide as they do today: never edit it.
version: 1

grants:
  support: [get_*, refund, send_email]
  buyer: [place_order]
  trainee: []

rules:
  - name: small-refunds
    tools: [refund]
    roles: [support]
    when: args.amount > 0 && args.amount <= 100 && attrs.owner == subject.user
    decision: allow

  - name: large-refunds
    tools: [refund]
    when: args.amount > 1000
    decision: require_approval
    stages: &finance
      - user: true
      - roles: [finance, controller]
        count: 2
    ttl: 4h

  - name: trainees-only-read
    tools: ["*"]
    when: '"trainee" in subject.roles && (risk != "read" || external)'
    decision: deny

  - name: mail-to-colleagues
    tools: [send_email]
    when: >
      size(args.to) <= 5 &&
      args.to.all(a, a.trim().lowerAscii().endsWith("@example.com") && a.split("@").size() == 2)
    decision: allow
    even_if_untrusted: true

  - name: no-secrets-by-mail
    tools: [send_email]
    when: >
      has(args.body) && (args.body.matches("[0-9]{16}") || args.body.contains("BEGIN PRIVATE KEY"))
    decision: deny

  - name: small-orders
    tools: [place_order]
    when: >
      !untrusted && tool == "place_order" &&
      args.items.map(i, i.price * i.quantity).sum() <= number(subject.attrs.budget) &&
      !args.items.exists(i, i.sku.startsWith("GIFT-")) &&
      args.items.exists_one(i, i.sku == args.items[0].sku) &&
      args.items.filter(i, i.quantity % 1 != 0 || -i.price / 2 > 0) == []
    decision: allow

quotas:
  - name: daily-refunds
    tools: [refund]
    sum: args.amount
    max: 2500.50
    window: 1d
    per: [tenant, agent, user, tool]
    excess: require_approval
    stages: *finance
    ttl: 30m

  - name: mails
    tools: [send_email]
    max: 20
    window: 1h
...
