"""report.html: one page that works offline. Python writes its text, JavaScript its pictures."""
