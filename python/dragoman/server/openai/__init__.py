"""OpenAI's API, over `ChatModel`."""
