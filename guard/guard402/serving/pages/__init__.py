"""The templates, the stylesheet and the charts that the console and the saved pages share."""
