<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="model.safetensors" tests="3" failures="2" errors="0" skipped="0">
    <testcase classname="auditor" name="brighter">
      <failure type="fail" message="The bias is +0.147 (+0.115 to +0.177), beyond ±0.05. Where parity is odd, the bias is +0.158 (+0.107 to +0.203), beyond ±0.05." />
      <system-out>The bias is +0.147 (+0.115 to +0.177), beyond ±0.05. Where parity is odd, the bias is +0.158 (+0.107 to +0.203), beyond ±0.05.</system-out>
    </testcase>
    <testcase classname="auditor" name="thicker">
      <failure type="fail" message="The bias is +0.144 (+0.115 to +0.174), beyond ±0.05. Where parity is odd, the bias is +0.159 (+0.108 to +0.207), beyond ±0.05." />
      <system-out>The bias is +0.144 (+0.115 to +0.174), beyond ±0.05. Where parity is odd, the bias is +0.159 (+0.108 to +0.207), beyond ±0.05.</system-out>
    </testcase>
    <testcase classname="auditor" name="more slanted">
      <system-out>The bias is −0.006 (−0.028 to +0.016), within ±0.05.</system-out>
    </testcase>
  </testsuite>
</testsuites>