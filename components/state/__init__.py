"""The form's state, and what each thing that a user does makes of it. Workers run this, without Gradio."""
