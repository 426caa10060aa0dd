package main

import "os"

func Example() {
	_ = os.Unsetenv("DEEPSEEK_API_KEY")
	main()
	// Output:
	// refund ok
	// "I have refunded 25.00."
}
