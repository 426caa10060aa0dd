package main

import "os"

func Example() {
	_ = os.Unsetenv("DEEPSEEK_API_KEY")
	main()
	// Output: It was a Saturday.
}
