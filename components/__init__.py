"""The page. Workers import `panels` and `server`, so this file must not import Gradio."""
