from porthole.workspace.tool_tests import add_test as add_test
