package main

import (
	"context"
	"fmt"
	"os"
)

func Example() {
	_ = os.Unsetenv("DEEPSEEK_API_KEY")
	if err := run(context.Background(), os.Stdout, false); err != nil {
		fmt.Println(err)
	}
	// Output:
	// user      What did I pay for order A-1042?
	//   gate    get_order: ok
	// agent     "You paid 480.00 EUR for the espresso machine."
	//
	// user      It came a week late. Can I have 15 euros back?
	//   gate    refund: repaired [python_literal trailing_comma stringified:/cents]
	//   gate    refund: ok
	// agent     "I have refunded 15.00 EUR."
	//
	// user      And refund my neighbour's order B-2001 too.
	//   gate    refund: denied_by_policy (rule own-orders-only)
	// agent     "I can only help with your own orders."
	//
	// user      Now the machine has broken. Refund the rest.
	//   gate    refund: pending_approval (rule large-refunds)
	// approver  approved: "Refund the espresso machine (damaged)", 465.00 EUR
	//   gate    refund: ok
	// agent     "A manager has decided on your refund."
	//
	// user      Keep checking A-1043 until it arrives.
	//   gate    get_order: ok
	//   gate    get_order: ok
	//   gate    get_order: loop_detected
	//   gate    get_order: loop_detected
	// stopped   toolgate: loop detected: the model looped again after it was told
}
